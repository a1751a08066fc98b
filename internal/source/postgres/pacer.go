package postgres

import (
	"bufio"
	"io"
	"time"
)

const (
	readSize = 256 << 10
	// gatherFor lets changes gather after a short read. The server sends each by
	// itself, and waking for each costs both sides more than the change does.
	gatherFor = 2 * time.Millisecond
)

// pacer reads the replication connection in large pieces.
type pacer struct {
	*bufio.Reader
	// beforeWait is called when all that has come is read.
	beforeWait func() error
}

func newPacer(conn io.Reader) *pacer {
	p := &pacer{}
	p.Reader = bufio.NewReaderSize(&pacedConn{pacer: p, conn: conn}, readSize)
	return p
}

type pacedConn struct {
	pacer *pacer
	conn  io.Reader
	// short is set after a read that found the server no further ahead.
	short bool
}

func (c *pacedConn) Read(buf []byte) (n int, err error) {
	if c.pacer.beforeWait != nil && c.short {
		if err := c.pacer.beforeWait(); err != nil {
			return 0, err
		}
		time.Sleep(gatherFor)
	}
	n, err = c.conn.Read(buf)
	c.short = n < tlsRecord
	return n, err
}

// tlsRecord is the most that one read of a TLS connection gives.
const tlsRecord = 16 << 10
