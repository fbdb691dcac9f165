//! What a run of the suite found.

use std::fmt;

use super::Difference;

/// The verdict on each scenario. It prints every failure and difference, and then the totals.
#[derive(Debug, Clone)]
#[must_use = "a report fails no test until it is checked"]
pub struct Report {
    verdicts: Vec<(String, Verdict)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Verdict {
    Passed,
    Differed(Difference),
    Failed(Vec<String>),
}

impl Report {
    pub(super) fn new(verdicts: Vec<(String, Verdict)>) -> Self {
        Self { verdicts }
    }

    /// Whether any scenario ran, and none failed.
    pub fn is_ok(&self) -> bool {
        !self.verdicts.is_empty() && self.failed() == 0
    }

    /// How many scenarios passed as they were written.
    pub fn passed(&self) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Passed).count()
    }

    /// The scenarios that passed only under a declared difference, by name.
    pub fn differences(&self) -> impl Iterator<Item = (&str, Difference)> {
        self.verdicts.iter().filter_map(|(name, verdict)| match verdict {
            Verdict::Differed(difference) => Some((name.as_str(), *difference)),
            _ => None,
        })
    }

    fn failed(&self) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Failed(_))).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, verdict) in &self.verdicts {
            match verdict {
                Verdict::Passed => {}
                Verdict::Differed(difference) => writeln!(f, "differs ({difference}): {name}")?,
                Verdict::Failed(faults) => {
                    writeln!(f, "FAILED: {name}")?;
                    faults.iter().try_for_each(|fault| writeln!(f, "    {fault}"))?;
                }
            }
        }
        let (all, passed, differ) =
            (self.verdicts.len(), self.passed(), self.differences().count());
        let failed = self.failed();
        write!(f, "{all} scenarios: {passed} passed, {differ} differ as declared, {failed} failed")
    }
}
