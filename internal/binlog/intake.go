package binlog

import (
	"encoding/binary"
	"runtime/debug"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// intake reads a dump once the syncer has begun it. The syncer itself would read each
// event into a buffer that doubles, which takes up to four times the size of a large one.
type intake struct {
	conn      *client.Conn
	assembler *assembler
	// packet is the one being read, and err the connection's failure, of which the syncer passes on only the text.
	packet []byte
	err    error
}

// hugeEvent is the size from which an event's memory is given back before the next is read.
const hugeEvent = 32 << 20

// HandleEvent takes the syncer's first event, and returns only when the dump ends.
func (in *intake) HandleEvent(first *replication.BinlogEvent) error {
	parser := replication.NewBinlogParser()
	parser.SetRawMode(true)
	parser.SetVerifyChecksum(true)
	for raw := first.RawData; in.err == nil; raw, in.err = in.next() {
		huge := len(raw) > hugeEvent
		e, err := parser.Parse(raw)
		if err == nil {
			err = in.assembler.take(e)
		}
		if err != nil {
			return err
		} else if huge {
			debug.FreeOSMemory()
		}
	}
	return in.err
}

func (in *intake) next() ([]byte, error) {
	err := in.conn.ReadPacketTo(in)
	packet := in.packet
	switch in.packet = nil; {
	case err != nil:
		return nil, err
	case len(packet) > 0 && packet[0] == mysql.OK_HEADER:
		return packet[1:], nil
	case len(packet) > 0 && packet[0] == mysql.ERR_HEADER:
		return nil, in.conn.HandleErrorPacket(packet)
	}
	return nil, mysql.ErrBadConn // a server that shuts down ends the dump
}

// Write adds to the packet. It makes room for the size that the event claims, but for a great one only when much of it has come.
func (in *intake) Write(p []byte) (int, error) {
	const sizeAt, trusted = 1 + 9, 1 << 20
	if need := len(in.packet) + len(p); need > cap(in.packet) {
		head := in.packet
		if head == nil {
			head = p
		}
		if len(head) >= sizeAt+4 && head[0] == mysql.OK_HEADER {
			size := 1 + int(binary.LittleEndian.Uint32(head[sizeAt:]))
			if need <= trusted {
				size = min(size, trusted)
			}
			if size >= need {
				in.packet = append(make([]byte, 0, size), in.packet...)
			}
		}
	}
	in.packet = append(in.packet, p...)
	return len(p), nil
}
