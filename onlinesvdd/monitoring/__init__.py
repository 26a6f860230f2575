"""Monitoring: alarms, changes and fleets."""
