"""The billing API, which has a rate limit and a ledger."""
