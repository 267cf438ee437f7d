-- Applies one committed chunk, if any is pending. Returns the journal's chunk indices.
apply_next_chunk()
trim_journal()
return {trimmed, applied, committed}
