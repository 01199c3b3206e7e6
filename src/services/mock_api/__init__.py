"""One process for the shop's mocks: the inventory API, the billing API and the warehouse."""
