"""Matrix products and factorisations, for dense and sparse storage."""
