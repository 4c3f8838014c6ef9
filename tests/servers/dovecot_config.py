"""dovecot.conf for a private server, in the syntax of 2.3 (Debian 12) and of 2.4 (Debian 13)."""

COMMON = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
hostname = imap.example.org
postmaster_address = postmaster@example.org
default_internal_user = {internal.pw_name}
default_internal_group = {group}
default_login_user = {owner.pw_name}
first_valid_uid = 1
mail_uid = {owner.pw_uid}
mail_gid = {owner.pw_gid}
mail_fsync = never
mail_max_userip_connections = 100
mail_plugins = quota
{capabilities}
ssl = yes
auth_mechanisms = plain login
auth_username_format = {user_format}
auth_master_user_separator = *
auth_failure_delay = 0
namespace inbox {{
  inbox = yes
  prefix = {prefix}
  separator = {separator}
{mailboxes}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp_port}
  }}
}}
{snippet}
"""

OLD = """
mail_home = {folder}/home/%u
mail_location = maildir:~/mail:LAYOUT={layout}
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
passdb {{
  driver = passwd-file
  args = {folder}/masters
  master = yes
  result_success = continue
}}
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
}}
plugin {{
  quota = maildir
  quota_rule = *:messages={quota}
}}
{extra}
"""

NEW = """
mail_home = {folder}/home/%{{user}}
mail_driver = maildir
mail_path = ~/mail
mailbox_list_layout = {layout}
ssl_server_cert_file = {folder}/certificate.pem
ssl_server_key_file = {folder}/key.pem
protocol lmtp {{
  auth_username_format = {user_format}
}}
passdb masters {{
  driver = passwd-file
  passwd_file_path = {folder}/masters
  master = yes
  result_success = continue
}}
passdb passwd-file {{
  passwd_file_path = {folder}/users
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
quota messages {{
  message_count = {quota}
}}
{extra}
"""

TEMPLATES = {
    "2.3": COMMON + OLD,
    "2.4": "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0" + COMMON + NEW,
}
# A login name without its domain, and with it.
USER_FORMATS = {"2.3": ("%Ln", "%Lu"), "2.4": ("%{user | username | lower}", "%{user | lower}")}
