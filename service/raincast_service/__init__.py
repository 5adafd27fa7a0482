"""The raincast service: file readers and writers, Redis store, worker, API and command line."""
