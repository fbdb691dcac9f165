//! Pages through a rate-limited API and downloads a large file: `nightly API_URL FILE`.

use redial_blocking::{Client, Error, Policy, Protection, RateLimit, VendorHint};

#[derive(serde::Deserialize)]
struct Page {
    items: Vec<String>,
    next: Option<u32>,
}

pub(crate) fn run(api: &str, file: &str) -> Result<Vec<String>, Error> {
    let client = Client::builder()
        .base_url(api)
        .policy(Policy::builder().attempts(6).vendor_hint(VendorHint::RateLimitReset).build()?)
        .protection(Protection::new().rate_limit(RateLimit::per_second(10.0)))
        .build()?;

    let (mut items, mut next) = (Vec::new(), Some(1));
    while let Some(number) = next {
        let page: Page = client.get("/items").query("page", number).send()?.json()?;
        items.extend(page.items);
        next = page.next;
    }
    // A cut is resumed, and the file appears whole or not at all.
    client.download("/export", file)?;
    Ok(items)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, api, file] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: nightly API_URL FILE".into());
    };
    println!("{} items", run(api, file)?.len());
    Ok(())
}
