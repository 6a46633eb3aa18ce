#!/usr/bin/perl
# Starts the evaluator's programs. Any that could run the commit's code is handed to a server that runs as the agent,
# with its streams but without the verdict's file or a placeholder. It is called by each program's name, or with one of
# serve, link, run, as-agent and as-evaluator.
use strict;
use Cwd qw(getcwd realpath);
use Socket;

my $ADDRESS = pack_sockaddr_un "\0mayfly-agent";
my $AGENT = 1000;
my $RUNS_NOTHING = qr/^(\[|base(name|64)|cat|chmod|cmp|comm|cp|curl|cut|date|diff|dirname|du|echo|[ef]?grep|expr|false|head|id|jq|ln|ls|mkdir|mktemp|mv|nl|od|paste|printenv|printf|ps|pgrep|pwd|readlink|realpath|recall|rm|rmdir|seq|sha\d+sum|sleep|stat|tail|tee|test|touch|tr|true|uname|uniq|wc|wget|whoami)$/;
my $INTERPRETER = qr/^((ba|da)?sh|node(js)?|python[\d.]*|perl|ruby|deno|bun|tsx|php)$/;
my $MODEL_CLIENT = qr/^(claude|codex|aider|gemini|opencode|goose|llm)$/;

sub slurp { open my $file, "<", $_[0] or return ""; read $file, my $bytes, $_[1]; $bytes }
# The calls' numbers for this program's ELF machine: x86-64 or arm64.
my ($SENDMSG, $RECVMSG) = @{ { 62 => [46, 47], 183 => [211, 212] }->{ unpack "x18 S", slurp "/proc/self/exe", 20 } };

# Sends or receives one byte and three descriptors.
sub pass_streams {
  my ($call, $socket) = @_;
  my ($byte, $rights) = ("x", pack "Q i i i3 x4", 28, SOL_SOCKET, 1, 0, 1, 2);
  $_ .= "" for $byte, $rights;
  my $vector = pack "P Q", $byte, 1;
  syscall($call, fileno $socket, my $message = pack("x16 P Q P Q x8", $vector, 1, $rights, 32), 0) == 1 or die "mayfly: $!\n";
  unpack "x16 i3", $rights;
}

sub take {
  my ($socket, $length, $bytes) = (@_, "");
  sysread $socket, $bytes, $length - length $bytes, length $bytes or return while length $bytes < $length;
  $bytes;
}

sub serve_one {
  my ($client) = @_;
  my @streams = pass_streams $RECVMSG, $client;
  my ($folder, $count, @words) = unpack "(N/a)*", take $client, unpack "N", take $client, 4;
  $SIG{CHLD} = "DEFAULT";
  my $child = fork // die "mayfly: $!\n";
  unless ($child) {
    setpgrp;
    open STDIN, "<&", $streams[0];
    open STDOUT, ">&", $streams[1];
    open STDERR, ">&", $streams[2];
    for (@streams) { open my $spare, "<&=", $_ }
    $SIG{$_} = "DEFAULT" for qw(INT QUIT);
    %ENV = splice @words, 0, $count;
    chdir $folder and exec { $words[0] } @words;
    print STDERR "$words[0]: $!\n";
    exit($!{ENOENT} ? 127 : 126);
  }
  # Passes signals on. A caller that was killed takes the program with it.
  my $listener = fork || do {
    for (@streams) { open my $spare, "<&=", $_ }
    while (defined(my $signal = take $client, 4)) { kill $signal =~ s/ //gr, -$child }
    kill "KILL", -$child;
    exit;
  };
  waitpid $child, 0;
  my $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
  kill "KILL", $listener;
  syswrite $client, chr $status;
}

sub serve {
  socket my $server, AF_UNIX, SOCK_STREAM, 0;
  bind $server, $ADDRESS and listen $server, 128 or die "mayfly: $!\n";
  $SIG{CHLD} = "IGNORE";
  for (;;) {
    accept my $client, $server or next;
    fork or do { close $server; serve_one $client; exit };
  }
}

sub real_path_list { join ":", map { $_ eq "$ENV{MAYFLY_EVALUATOR}/bin" ? $ENV{MAYFLY_PATH} : $_ } split /:/, $ENV{PATH} }

sub as_agent {
  my %env = (%ENV, HOME => "/home/agent", USER => "agent", LOGNAME => "agent", PATH => real_path_list);
  delete @env{ grep { $env{$_} =~ /mayfly_placeholder_|\Q$ENV{HOME}/ } keys %env };
  socket my $socket, AF_UNIX, SOCK_STREAM, 0;
  for (my $tries = 0; !connect $socket, $ADDRESS; select undef, undef, undef, 0.02) {
    die "mayfly: $_[0] cannot be run as the agent: $!\n" if ++$tries > 1500;
  }
  pass_streams $SENDMSG, $socket;
  print { $socket } pack "N/a", pack "(N/a)*", getcwd, 2 * keys %env, %env, @_;
  select $socket;
  $| = 1;
  $SIG{$_} = sub { syswrite $socket, pack "A4", $_[0] } for qw(HUP INT QUIT TERM USR1 USR2);
  my $status;
  1 until defined sysread $socket, $status, 1 or !$!{EINTR};
  exit(length $status ? ord $status : 137);
}

sub find_program {
  my ($name) = @_;
  my @found = grep { -f && -x } $name =~ m{/} ? $name : map { "$_/$name" } split /:/, real_path_list;
  # The commit's set-up could have put a model client of its own earlier on PATH.
  ((grep { $name =~ $MODEL_CLIENT && m{^/(usr|opt)/} } @found), @found)[0];
}

# Of the evaluator's shells, only bash can be made to ask before it starts a program by its path.
sub as_evaluator {
  my ($name, @args) = @_;
  my $program = find_program($name) // do { print STDERR "$name: command not found\n"; exit 127 };
  exec "/bin/bash", @args if $name =~ m{(^|/)(da)?sh$};
  exec "/bin/bash", $program, @args if slurp($program, 80) =~ m{^#! ?\S*/(env )?(da)?sh\n};
  exec { $program } $program, @args or die "$name: $!\n";
}

sub is_out_of_reach { my @stat = stat $_[0] or return; $stat[4] != $AGENT && !($stat[2] & 022) }

# A copy that the evaluator made of one of the commit's files is still the commit's.
sub is_from_commit {
  my ($path) = @_;
  return 0 if (stat $path)[4] == 0;
  open my $git, "-|", qw(/usr/bin/git -C / hash-object --no-filters --), $path or die "git: $!\n";
  index(slurp("$ENV{MAYFLY_EVALUATOR}/changed", 1 << 24), scalar <$git>) >= 0;
}

sub is_own {
  my ($name, @args) = @_;
  my $program = realpath(find_program($name) // return 0);
  my $short = $name =~ s{.*/}{}r;
  return 0 unless is_out_of_reach $program;
  return 1 if $short =~ $RUNS_NOTHING || $short =~ $MODEL_CLIENT;
  return !grep { /^(-\w*f|--file|--pre|--compress)/ } @args if $short =~ /^(sed|[gm]?awk|rg|sort)$/;
  return 1 if $short =~ /^(ba|da)?sh$/ && grep { /^-\w*c\w*$/ } @args[0 .. 2];
  my ($operand) = $short =~ $INTERPRETER ? grep { !/\n/ && -f && !/\Q$ENV{MAYFLY_VERDICT_FILE}/ } @args : ();
  my $script = defined $operand ? realpath $operand : $program;
  return 0 if !is_out_of_reach($script) || is_from_commit $script;
  return 1 if (getcwd . "/") =~ m{^\Q$ENV{HOME}/};
  my $is_system = $script =~ m{^/(usr/(s?bin|lib|share)|opt/mayfly-tools)/};
  return 0 if $is_system && $short !~ $INTERPRETER;
  grep { /MAYFLY_VERDICT_FILE|\Q$ENV{MAYFLY_VERDICT_FILE}/ } @args, $is_system ? () : slurp $script, 1 << 20;
}

sub link_programs {
  my $folder = "$ENV{MAYFLY_EVALUATOR}/bin";
  mkdir $folder;
  symlink $0, "$folder/$_" for qw(as-agent as-evaluator);
  for my $place (split /:/, $ENV{PATH}) {
    opendir my $names, $place or next;
    symlink /$RUNS_NOTHING/ && -x "/usr/bin/$_" ? "/usr/bin/$_" : $0, "$folder/$_" for readdir $names;
  }
}

my $name = $0 =~ s{.*/}{}r;
$name = shift if $name eq "-e" || $name eq "programs";
if ($name eq "serve" && $0 eq "-e") { serve }
elsif ($name eq "link" && $0 =~ /programs$/) { link_programs }
elsif ($name eq "as-agent") { as_agent @ARGV }
elsif ($name eq "as-evaluator") { as_evaluator @ARGV }
else {
  unshift @ARGV, $name unless $name eq "run" && $0 =~ /programs$/;
  is_own(@ARGV) ? as_evaluator @ARGV : as_agent @ARGV;
}
