"""The IMAP watcher."""
