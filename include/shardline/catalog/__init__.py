"""What a dataset stores for its readers: manifests, the label list and the pointer to `latest`."""
