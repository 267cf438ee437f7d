"""Selects the alerts and matches that a report lists."""

from collections import Counter
from dataclasses import dataclass, field

from streamdedup.tools.report.alerts import Alert, ResultFiles

# Their sum is the number of pairs that a browser sorts and filters without a noticeable delay.
MAX_ALERTS = 150_000
_MAX_EXTRA_MATCHES = 100_000  # over all alerts, not counting each alert's first match


@dataclass
class AlertSelection:
    alerts: list[Alert] = field(default_factory=list)  # each has its cluster's match first
    status_counts: Counter[str] = field(default_factory=Counter)  # of all alerts
    repeat_counts: Counter[str] = field(default_factory=Counter)  # by id
    omitted_alert_count: int = 0
    omitted_match_count: int = 0

    def collect_ids(self) -> set[str]:
        match_ids = {str(match.id) for alert in self.alerts for match in alert.matches}
        return match_ids | {str(alert.id) for alert in self.alerts}


def select_alerts(results: ResultFiles, ids: set[str]) -> AlertSelection:
    """Select the matches that have one of `ids` on either side, or all if `ids` is empty."""
    selection, match_budget = AlertSelection(), _MAX_EXTRA_MATCHES
    for alert in results.read_alerts():
        selection.status_counts[alert.status] += 1
        if alert.status == "repeat":
            selection.repeat_counts[str(alert.id)] += 1
        if ids and str(alert.id) not in ids:
            alert.matches = [match for match in alert.matches if str(match.id) in ids]
        if alert.matches and len(selection.alerts) == MAX_ALERTS:
            selection.omitted_alert_count += 1
        elif alert.matches:
            first_match, *extra_matches = sorted(
                alert.matches, key=lambda match: match.id != alert.cluster
            )
            alert.matches = [first_match, *extra_matches[:match_budget]]
            selection.omitted_match_count += len(extra_matches[match_budget:])
            match_budget -= len(extra_matches[:match_budget])
            selection.alerts.append(alert)
    return selection
