"""Admits runs, drives them, and keeps their record. Only this package touches the store."""
