"""An HTTP client for a worker's metrics and health endpoints."""

from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families


def fetch_endpoint(port, path):
    """Return the response's status code and body, or None if the connection fails."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode().strip()
    except HTTPError as error:
        return error.code, error.read().decode().strip()
    except URLError:
        return None


def scrape_metrics(port):
    families = text_string_to_metric_families(fetch_endpoint(port, "/metrics")[1])
    return [sample for family in families for sample in family.samples]


def get_metric_values(port, metric_name):
    """Return the metric's values, keyed by the alphabetically first label's value, or None."""
    samples = (
        sample for sample in scrape_metrics(port) if sample.name == f"streamdedup_{metric_name}"
    )
    return {sample.labels.get(min(sample.labels, default="")): sample.value for sample in samples}
