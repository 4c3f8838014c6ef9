# Files spam into Junk. Dovecot should run this before each user's own rules.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
    stop;
}
