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
	batchDelay = 2 * time.Millisecond
)

// batchReader reads the replication connection in large chunks.
type batchReader struct {
	*bufio.Reader
	// beforeWait is called when all that has arrived has been read.
	beforeWait func() error
}

func newBatchReader(conn io.Reader) *batchReader {
	r := &batchReader{}
	r.Reader = bufio.NewReaderSize(&delayedConn{reader: r, conn: conn}, readSize)
	return r
}

type delayedConn struct {
	reader *batchReader
	conn   io.Reader
	// short is set after a read that caught up with the server.
	short bool
}

func (c *delayedConn) Read(buf []byte) (n int, err error) {
	if c.reader.beforeWait != nil && c.short {
		if err := c.reader.beforeWait(); err != nil {
			return 0, err
		}
		time.Sleep(batchDelay)
	}
	n, err = c.conn.Read(buf)
	c.short = n < tlsRecord
	return n, err
}

// tlsRecord is the most that one read of a TLS connection returns.
const tlsRecord = 16 << 10
