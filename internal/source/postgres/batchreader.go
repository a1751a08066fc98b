package postgres

import (
	"bufio"
	"io"
	"time"
)

const (
	readSize = 256 << 10
	// batchDelay lets changes accumulate after a short read. The server sends each one
	// separately, and waking up for each costs both sides more than the change itself.
	gatherFor = 2 * time.Millisecond
)

// batchReader reads the replication connection in large chunks.
type pacer struct {
	*bufio.Reader
	// beforeWait is called when all that has arrived has been read.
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
	// short is set after a read that caught up with the server.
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

// tlsRecord is the most that one read of a TLS connection returns.
const tlsRecord = 16 << 10
