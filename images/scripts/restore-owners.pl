# Run in a copy of an image's files, as a user who may give files away. Its arguments are the user and group ids that
# stand for a sandbox's root there.
use strict;
use Cwd qw(getcwd realpath);

my ($first_uid, $first_gid) = @ARGV;
my $LIST = "usr/lib/mayfly/owners";
my $root = getcwd;

# With a plus, an id is not first looked up as a name.
system("chown", "-hR", "+$first_uid:+$first_gid", ".") == 0 or exit 1;
$/ = "\0";
my $list;
open $list, "<", $LIST or $!{ENOENT} or die "$LIST: $!\n";
for (fileno $list ? <$list> : ()) {
  chomp;
  my ($uid, $gid, $mode, $path) = split / /, $_, 4;
  # A later layer may have removed it, or put a link in its place, which would lead out of the image.
  next unless -e $path && realpath($path) eq "$root/$path";
  chown $first_uid + $uid, $first_gid + $gid, $path and chmod oct $mode, $path or die "$path: $!\n";
}
unlink $LIST;

# An ordinary user is root only in this namespace. An access list on each folder lets a plain `rm -rf` clear the cache.
open my $map, "<", "/proc/self/uid_map" or die "uid_map: $!\n";
exit 0 if $first_uid == 0 || <$map> =~ /^\s*0\s+0\s/;
open my $self, "<", "/proc/self/exe" or die "/proc/self/exe: $!\n";
sysread $self, my $header, 20;
my $SETXATTR = { 62 => 188, 183 => 5 }->{unpack "x18 S", $header} or exit 0;
my ($OWNER, $USER, $GROUP, $MASK, $OTHERS) = (1, 2, 4, 16, 32);
open my $folders, "-|", qw(find . -type d -print0) or die "find: $!\n";
while (my $folder = <$folders>) {
  chomp $folder;
  my $mode = (stat $folder)[2];
  my $acl = pack "V (vvV)*", 2, $OWNER, $mode >> 6 & 7, 0, $USER, 7, 0, $GROUP, $mode >> 3 & 7, 0, $MASK, 7, 0, $OTHERS, $mode & 7, 0;
  # Where the file system has no such lists, Mayfly itself can still remove the copy.
  syscall $SETXATTR, $folder, my $name = "system.posix_acl_access", $acl, length $acl, 0;
}
