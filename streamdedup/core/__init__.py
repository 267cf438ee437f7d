"""Documents, results, errors, batching and threads. It imports no other package of the project."""
