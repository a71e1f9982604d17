"""What training needs in both bundles: the Ignite engine, the cache, optimisers and several processes."""
