"""Takeover: a version answers the share of calls that audits show it to get right."""
