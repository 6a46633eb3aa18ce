# The kernel observer, for real root on x86-64. It follows kernel-offsets.pl, and is Perl because Node can make none of
# these system calls. It loads the probe of src/sandbox/observer, and takes a line on stdin: a process in the sandbox, and
# the file that freezes the sandbox's cgroup. Then it prints `ready`, and copies the probe's records to descriptor 3
# unread. Each byte that comes back asks for a `flushed` record. The probe is unloaded when this process ends.
my ($probe, $ring_bytes, $offsets_file) = @ARGV;
my %SYS = (write => 1, mmap => 9, set_robust_list => 273, get_robust_list => 274, bpf => 321);
my %BPF = (create => 0, look_up => 1, update => 2, load => 5, describe => 15, attach => 17, load_types => 18);
my ($ARRAY, $ARRAY_FOR_EACH_CPU, $RING, $RAW_TRACEPOINT, $PAGE, $BUSY) = (2, 6, 27, 17, 4096, 1 << 31);
my ($F_SETFL, $O_NONBLOCK, $EAGAIN, $FLUSHED, $LOST) = (4, 2048, 11, 7, 8);
my ($BATCH_BYTES, $PAUSE_SECONDS, $BLOCKED_SECONDS) = (256 << 10, 0.008, 0.002);
my $key = pack "V", 0;

sub address_of { unpack "Q", pack "P", $_[0] }
sub bpf {
  my ($command, $template, @values) = @_;
  my $attributes = pack $template, @values;
  my $answer = syscall $SYS{bpf}, $BPF{$command}, $attributes, length $attributes;
  $answer >= 0 or die "bpf ($command): $!\n";
  return $answer;
}

my ($sizes, @programs) = split /\n/, $probe;
my ($scratch_bytes, $scratch_count, $table) = split " ", $sizes;
my $settings = pack "x24 H*", $table;
my %symbols = (
  recall_offsets($offsets_file, $probe =~ /(\w+\.\w+)/g),
  ring => bpf(create => "V4", $RING, 0, 0, $ring_bytes),
  scratch => bpf(create => "V4", $ARRAY_FOR_EACH_CPU, 4, $scratch_bytes, $scratch_count),
  settings => bpf(create => "V4", $ARRAY, 4, length $settings, 1),
);

# The kernel wants a type for each function. These are `int`, `int ()`, and a static function of that type.
my $types = pack "v C2 V5 V10 a*", 0xeb9f, 1, 0, 24, 0, 40, 40, 3, 1, 1 << 24, 4, 32, 0, 13 << 24, 1, 1, 12 << 24, 2, "\0f\0";
my $types_fd = bpf load_types => "P x8 V", $types, length $types;
my %loaded = map {
  my ($tracepoint, $starts, @words) = split " ";
  my $code = join "", map { my @parts = split /,/; pack "C2 s l", @parts[0 .. 2], $symbols{ $parts[3] } // $parts[3] } @words;
  my @functions = split /,/, $starts;
  my ($functions, $licence) = (pack("V*", map { $_, 3 } @functions), "Dual MIT/GPL");
  $tracepoint => bpf load => "V2 P p x24 a16 x8 V2 P V",
    $RAW_TRACEPOINT, scalar @words, $code, $licence, "mayfly", $types_fd, 8, $functions, scalar @functions;
} @programs;

sub map_ring {
  my ($bytes, $protection, $offset) = @_;
  my $address = syscall $SYS{mmap}, 0, $bytes, $protection, 1, $symbols{ring}, $offset;
  $address > 0 or die "mmap: $!\n";
  return $address;
}
# The kernel maps the records twice in a row, so none is split at the ring's end.
my ($taken_at, $written_at) = (map_ring($PAGE, 3, 0), map_ring($PAGE + 2 * $ring_bytes, 1, $PAGE));
sub peek { unpack "P$_[1]", pack "Q", $_[0] }
sub written { unpack "Q", peek $written_at, 8 }

my ($pid, $freezer_path) = (<STDIN> // exit) =~ /^(\d+) (.+)/;
# While it is open, no other sandbox's namespace can get its number.
open my $namespace, "<", "/proc/$pid/ns/pid" or die "the sandbox's namespace: $!\n";
open my $freezer, ">", $freezer_path or die "$freezer_path: $!\n";
open my $relay, "+<&=", 3 or die "descriptor 3: $!\n";
fcntl $relay, $F_SETFL, $O_NONBLOCK;
substr $settings, 0, 16, pack "Q2", stat $namespace;
bpf update => "V x4 P P", $symbols{settings}, $key, $settings;
# Not sooner, as each probe that is attached costs every system call on this machine a little.
bpf attach => "p V", $_, $loaded{$_} for keys %loaded;
setpriority 0, 0, -20;
$SIG{$_} = sub { exit 1 } for qw(PIPE TERM HUP INT);
print "ready\n";
close STDOUT;

# A probe cannot make a program wait, so the sandbox is paused while the ring is filling up.
my ($taken, $is_frozen) = (0, 0);
my @FREEZER_STATES = $freezer_path =~ /\.state$/ ? qw(THAWED FROZEN) : (0, 1);
sub freeze { syswrite $freezer, $FREEZER_STATES[ $is_frozen = $_[0] ] if $is_frozen != $_[0] }
sub keep_pace { freeze(written() - $taken > $ring_bytes / ($is_frozen ? 8 : 4) ? 1 : 0) }
END { freeze 0 }

my ($relay_only, $relay_or_ring) = ("", "");
vec($relay_only, 3, 1) = vec($relay_or_ring, 3, 1) = vec($relay_or_ring, $symbols{ring}, 1) = 1;

sub send_bytes {
  my ($address, $length) = @_;
  while ($length > 0) {
    keep_pace;
    my $sent = syscall $SYS{write}, 3, $address, $length;
    $sent >= 0 || $! == $EAGAIN or die "the relay: $!\n";
    if ($sent < 0) { select undef, my $writable = $relay_only, undef, $is_frozen ? undef : $BLOCKED_SECONDS }
    else           { $address += $sent, $length -= $sent }
  }
}

sub send_notice {
  my $record = pack "V x12 v x14", 24, @_;
  send_bytes address_of($record), length $record;
}

sub send_records {
  my $goal = written;
  while ($taken < $goal) {
    my ($start, $whole) = ($written_at + $PAGE + $taken % $ring_bytes, 0);
    my $bytes = peek $start, $goal - $taken < $BATCH_BYTES ? $goal - $taken : $BATCH_BYTES;
    while ($whole < length $bytes) {
      my $length = unpack "V", substr $bytes, $whole, 4;
      last if $length & $BUSY;
      $whole += ($length + 15) & ~7;
    }
    send_bytes $start, $whole;
    # Perl cannot store at an address. This pair of calls does, and in one step.
    syscall $SYS{set_robust_list}, $taken += $whole, 24;
    syscall($SYS{get_robust_list}, 0, $taken_at, my $ignored = "\0" x 8) == 0 or die "get_robust_list: $!\n";
  }
  keep_pace;
}

# The ring was full, or the kernel passed over a program that was running already.
sub has_lost {
  bpf look_up => "V x4 P Q", $symbols{settings}, $key, address_of $settings;
  return unpack("x16 Q", $settings) || grep {
    my $facts = "\0" x 216;
    bpf describe => "V2 Q", $_, 216, address_of $facts;
    unpack "x208 Q", $facts;
  } values %loaded;
}

while (1) {
  select my $readable = $relay_or_ring, undef, undef, undef;
  # Waking the relay for each call would cost more than the call. Only its own request cuts this short.
  select $readable = $relay_only, undef, undef, $PAUSE_SECONDS if written() - $taken < $BATCH_BYTES;
  my $requests = sysread $relay, my $ignored, 64;
  exit if defined $requests ? !$requests : $! != $EAGAIN;
  send_records;
  send_notice $LOST if has_lost;
  send_notice $FLUSHED for 1 .. $requests // 0;
}
