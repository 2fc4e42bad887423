"""What only a server needs: its tables, uploads, sessions, streams, served sheets and the webhooks' outbox."""
