package rig

import (
	"net"
	"sync"
	"testing"
)

// Proxy stands between a client and a TCP server, and can break their link.
type Proxy struct {
	Address string

	mu      sync.Mutex
	links   map[net.Conn]bool
	frozen  bool
	fuse    int
	blow    func()
	onBytes func([]byte)
}

// NewProxy starts a proxy in front of a server.
func NewProxy(t testing.TB, server string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	p := &Proxy{Address: listener.Addr().String(), links: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				_ = client.Close()
				continue
			}
			p.locked(func() { p.links[client] = true })
			go p.pass(client, upstream, true)
			go p.pass(upstream, client, false)
		}
	}()
	return p
}

func (p *Proxy) locked(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
}

func (p *Proxy) pass(from, to net.Conn, request bool) {
	defer from.Close()
	defer to.Close()
	swallow := false // a link that froze never recovers
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		var blow func()
		p.locked(func() {
			if swallow = swallow || p.frozen; request && p.onBytes != nil {
				p.onBytes(buffer[:n])
			}
			if !request && p.blow != nil {
				if p.fuse--; p.fuse == 0 {
					blow, p.blow = p.blow, nil
				}
			}
		})
		if blow != nil {
			blow()
			return
		}
		if !swallow {
			_, _ = to.Write(buffer[:n])
		}
	}
}

// Cut closes every link.
func (p *Proxy) Cut() {
	p.locked(func() {
		for link := range p.links {
			_ = link.Close()
		}
		clear(p.links)
	})
}

// Freeze makes links stay open, and pass nothing. After Freeze(false) new ones work.
func (p *Proxy) Freeze(on bool) { p.locked(func() { p.frozen = on }) }

// Instead calls blow in place of passing on the server's nth answer from now, and cuts that link.
func (p *Proxy) Instead(n int, blow func()) { p.locked(func() { p.fuse, p.blow = n, blow }) }

// Watch shows all that clients send.
func (p *Proxy) Watch(sent func([]byte)) { p.locked(func() { p.onBytes = sent }) }
