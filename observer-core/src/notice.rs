//! What an agent is told in a call's result, if its user has asked for that.

use crate::protocol::Notice;

const MOST_FINDINGS: usize = 3;
const ADVICE_ON_LOSS: &str = "This call destroyed content. Tell the person now what was lost, \
    and do not try to make it again: only they can run `observer restore`, outside the agent.";

/// `findings` are those of one call, gravest first.
pub fn for_agent(findings: &[Notice]) -> Option<String> {
    let line = |Notice { id, severity, reason, summary, .. }: &Notice| {
        format!("{} {summary} [{reason}, {id}]", severity.to_string().to_uppercase())
    };
    let mut lines: Vec<_> = findings.iter().take(MOST_FINDINGS).map(line).collect();
    lines.extend((findings.len() > MOST_FINDINGS).then(|| "There are more.".into()));
    lines.extend(findings.iter().any(|own| own.lost).then(|| ADVICE_ON_LOSS.into()));
    (!lines.is_empty()).then(|| format!("observer: no approval explains this: {}", lines.join(" ")))
}
