# Runs in a container. It opens a loopback port, prints its number, and then carries every connection over its standard
# input and output, as frames: the connection's number, a size, and that much data. A connection's first frame is empty,
# and so is its last. It uses only what Debian's perl-base has, and ends when its input closes.
use strict;
use IO::Select;
use IO::Socket::INET;
use Socket qw(IPPROTO_TCP TCP_NODELAY);

$SIG{PIPE} = 'IGNORE';
$| = 1;
binmode STDIN;
binmode STDOUT;
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 128) or die "cannot listen: $!\n";
print $listener->sockport, "\n";

my ($newest, $input, %socket, %number, %unsent, %closing) = (0, '');

sub end_connection {
    my ($number) = @_;
    my $socket = delete $socket{$number} or return;
    delete $number{$socket};
    delete $unsent{$number};
    delete $closing{$number};
    close $socket;
    print pack('Nn', $number, 0);
}

sub accept_connection {
    my $socket = $listener->accept or return;
    $socket->blocking(0);
    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
    $socket{++$newest} = $socket;
    $number{$socket} = $newest;
    $unsent{$newest} = '';
    print pack('Nn', $newest, 0);
}

sub read_frames {
    sysread STDIN, $input, 65536, length $input or exit;
    while (length $input >= 6) {
        my ($number, $size) = unpack 'Nn', $input;
        last if length $input < 6 + $size;
        my $data = substr substr($input, 0, 6 + $size, ''), 6;
        next unless $socket{$number};
        $unsent{$number} .= $data;
        $closing{$number} = 1 unless $size;
        write_connection($number);
    }
}

sub read_connection {
    my ($number) = @_;
    my $size = sysread $socket{$number}, my $data, 32768;
    if ($size) { print pack('Nn', $number, $size) . $data }
    elsif (defined $size or not $!{EAGAIN}) { end_connection($number) }
}

sub write_connection {
    my ($number) = @_;
    my $size = syswrite $socket{$number}, $unsent{$number};
    return end_connection($number) unless defined $size or $!{EAGAIN};
    substr $unsent{$number}, 0, $size || 0, '';
    end_connection($number) if $closing{$number} and $unsent{$number} eq '';
}

while (1) {
    my $readers = IO::Select->new(\*STDIN, $listener, values %socket);
    my $writers = IO::Select->new(@socket{grep { $unsent{$_} ne '' } keys %socket});
    my ($readable, $writable) = IO::Select->select($readers, $writers, undef);
    for my $socket (@{$writable || []}) { write_connection($number{$socket}) if $number{$socket} }
    for my $socket (@{$readable || []}) {
        if ($socket == \*STDIN) { read_frames() }
        elsif ($socket == $listener) { accept_connection() }
        elsif ($number{$socket}) { read_connection($number{$socket}) }
    }
}
