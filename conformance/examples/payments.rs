//! Takes a payment at most once, with token refresh and a breaker: `payments API_URL SECRET ORDER`.

use std::time::Duration;

use redial_tokio::{Auth, Breaker, Client, Error, Grant, Protection, http::StatusCode};

pub(crate) fn connect(api: &str, secret: &str) -> Result<Client, Error> {
    let grant = Grant::client_credentials(format!("{api}/token")).client("shop", secret);
    Client::builder()
        .base_url(api)
        .auth(Auth::builder(api).grant(grant).build()?)
        .protection(Protection::new().breaker(Breaker::new()))
        .build()
}

pub(crate) async fn charge(client: &Client, order: &str, cents: u64) -> String {
    let request = client.post("/charges").json(&serde_json::json!({ "cents": cents }));
    // The key makes the POST safe to repeat: the server charges once for each key.
    let request = request.idempotency_key(order).deadline(Duration::from_secs(20));
    match request.send().await.and_then(|response| response.error_for_status()) {
        Ok(_) => "paid".into(),
        Err(error) if error.status() == Some(StatusCode::PAYMENT_REQUIRED) => "declined".into(),
        Err(error) if error.may_have_taken_effect() => format!("to be reconciled: {error}"),
        Err(error) => format!("not charged: {error}"),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, api, secret, order] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: payments API_URL SECRET ORDER".into());
    };
    println!("{}", charge(&connect(api, secret)?, order, 1999).await);
    Ok(())
}
