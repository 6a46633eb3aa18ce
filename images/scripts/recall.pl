#!/usr/bin/perl
# A sandbox's `recall`. It sends its arguments as one line, and prints what comes back: an exit code, and then a text.
use strict;
use Socket;

sub fail { print STDERR "recall: $_[0]\n"; exit 70 }

$SIG{PIPE} = "IGNORE";
my $socket;
socket $socket, AF_INET, SOCK_STREAM, 0 and connect $socket, pack_sockaddr_in '@PORT@', inet_aton '@ADDRESS@'
  or fail "Mayfly cannot be reached: $!";
syswrite $socket, substr(join("\0", @ARGV) =~ tr/\n/ /r, 0, '@MAX_BYTES@') . "\n";
my ($status, @lines) = <$socket>;
defined $status or fail "Mayfly gave no answer. Ask fewer things at once.";
print { $status == 0 ? *STDOUT : *STDERR } @lines;
exit $status;
