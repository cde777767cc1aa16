"""The routes, by page. Each reads through the domains, and hands its changes to the API."""
