"""Speed and memory, beside rspamd and bogofilter."""
