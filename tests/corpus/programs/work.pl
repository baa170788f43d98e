# XS modules, each of which is a library that Perl loads when it is first asked for.
use strict;
use warnings;

$| = 1;
print "ready\n";
<STDIN>;
require $_ for qw(Digest/SHA.pm List/Util.pm threads.pm);
my @sums = map { $_->join } map { threads->create(sub { List::Util::sum(1 .. $_[0]) }, $_) } 10, 20;
my $digest = Digest::SHA->new(256)->add(@sums);

# Not all of these survive being copied to a new thread, so they come after the threads.
require $_ for qw(Compress/Zlib.pm DBI.pm Encode.pm JSON/XS.pm POSIX.pm Storable.pm XML/LibXML.pm);
my $db = DBI->connect('dbi:SQLite::memory:', '', '', {RaiseError => 1, PrintError => 0});
$db->do('CREATE TABLE numbers (n, text)');
for my $n (1 .. 2000) {
    my $json = JSON::XS->new->canonical->encode(Storable::dclone({n => $n, log => POSIX::log1p($n)}));
    my $xml = XML::LibXML->load_xml(string => "<a><b>$json</b></a>");
    $db->do('INSERT INTO numbers VALUES (?, ?)', undef, $n, $xml->findvalue('//b'));
    $digest->add(Compress::Zlib::compress(Encode::encode('shiftjis', $json)));
    # An error in an XS module leaves it by a longjmp.
    eval { JSON::XS::decode_json('{') };
    $digest->add(substr $@, 0, 20);
}
$digest->add($db->selectrow_array('SELECT group_concat(text) FROM numbers'));
open my $result, '>', 'result' or die "cannot write the result: $!";
print $result $digest->hexdigest, "\n";
