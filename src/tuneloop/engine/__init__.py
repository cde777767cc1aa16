"""The child processes that train and generate. Nothing else imports torch."""
