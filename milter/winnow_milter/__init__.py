"""The programs around winnow_core: milter daemon, IMAP watcher and command line."""
