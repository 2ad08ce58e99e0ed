package testbed

import (
	"bytes"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands between cdcd and a server, and can be told to be slow or to fail.
type Proxy struct {
	listener net.Listener
	target   string
	faults   atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
	delay  time.Duration
	// within is the mean number of bytes between faults, or 0; stall makes the next fault a stall, and not a cut.
	within int
	stall  bool
	// fatal marks the request whose answer is to be lost.
	fatal []byte
	open  map[net.Conn]bool
	// severed makes it close every connection at once.
	severed bool
}

// NewProxy listens on loopback.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, random: rand.New(rand.NewPCG(1, 2)), open: map[net.Conn]bool{}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client)
		}
	}()
	return p, nil
}

// Address is host:port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Faults counts the connections that it has harmed.
func (p *Proxy) Faults() int64 { return p.faults.Load() }

func (p *Proxy) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// Delay holds data back by so much in each direction.
func (p *Proxy) Delay(d time.Duration) { p.set(func() { p.delay = d }) }

// CutWithin closes connections at a random byte, about once in so many; 0 is never.
func (p *Proxy) CutWithin(bytes int) { p.set(func() { p.within, p.stall = bytes, false }) }

// StallWithin makes one connection fall silent at a random byte, and stay open.
func (p *Proxy) StallWithin(bytes int) { p.set(func() { p.within, p.stall = bytes, true }) }

// LoseAnswerTo passes on the next request that holds the text, and closes its connection before the answer.
func (p *Proxy) LoseAnswerTo(text string) { p.set(func() { p.fatal = []byte(text) }) }

// Sever ends every connection and, while it is on, each new one.
func (p *Proxy) Sever(on bool) {
	p.set(func() {
		p.severed = on
		for conn := range p.open {
			_ = conn.Close()
		}
	})
}

// Close ends every connection.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Sever(true)
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.set(func() {
		p.open[client], p.open[server] = true, true
		if p.severed {
			_, _ = client.Close(), server.Close()
		}
	})
	var silent atomic.Bool
	go p.pass(server, client, &silent)
	p.pass(client, server, &silent)
}

type packet struct {
	data []byte
	due  time.Time
}

// pass copies one direction. Once silent is set, nothing more gets through either way, not even the end.
func (p *Proxy) pass(from, to net.Conn, silent *atomic.Bool) {
	queue := make(chan packet, 1024)
	closing := true // whether the end of this direction closes both connections
	go func() {
		for packet := range queue {
			time.Sleep(time.Until(packet.due))
			_, _ = to.Write(packet.data)
		}
		if closing {
			_, _ = to.Close(), from.Close()
		}
	}()
	defer close(queue)
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		closing = !silent.Load()
		if err != nil || !closing {
			return
		}
		next := packet{data: bytes.Clone(buffer[:n])}
		harmed := false
		p.set(func() {
			next.due = time.Now().Add(p.delay)
			if p.fatal != nil && bytes.Contains(next.data, p.fatal) && bytes.HasSuffix(next.data, []byte{0}) {
				p.fatal = nil
				harmed = true
				silent.Store(true)
				return
			}
			at := p.random.IntN(max(p.within, 1))
			if p.within == 0 || at >= n {
				return
			}
			next.data = next.data[:at]
			harmed = true
			if p.stall {
				p.within = 0
				closing = false
				silent.Store(true)
			}
		})
		queue <- next
		if harmed {
			p.faults.Add(1)
			return
		}
	}
}
