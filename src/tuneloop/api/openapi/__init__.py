"""/openapi.json. Nothing here is imported until it is asked for, and nothing here touches a reply."""
