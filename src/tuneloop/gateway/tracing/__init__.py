"""Takes calls from an app's tracing, so that it need not send them through the gateway."""
