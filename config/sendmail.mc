dnl For /etc/mail/sendmail.mc, after any other INPUT_MAIL_FILTER; then rebuild sendmail.cf and restart Sendmail.
dnl There is no F= flag, so while the filter is down, mail is delivered unscored.
INPUT_MAIL_FILTER(`winnow', `S=unix:/run/winnow/milter.sock, T=C:30s;S:30s;R:30s;E:5m')dnl
