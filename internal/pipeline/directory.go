package pipeline

import (
	"context"
	"maps"
	"slices"

	"cdcd/internal/buffer"
	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
	"cdcd/internal/sink"
	"cdcd/internal/sink/catalog"
	"cdcd/internal/sink/pg"
)

// directory finds the states of a pipeline's branches. It looks in Kafka first, which is ahead of the sink, and in the
// sink as far as the process may ask that.
type directory struct {
	config *config.Config
	// slots lists those of all the branches, in order, and inKafka those that have a topic.
	slots, inKafka []string
	// conn is nil without the sink.
	conn *pg.Conn
}

func (b *branch) openDirectory(ctx context.Context) (_ *directory, err error) {
	dir := &directory{config: b.daemon.config()}
	if dir.config.Kafka != nil {
		if dir.inKafka, err = buffer.Slots(ctx, dir.config); err != nil {
			return nil, err
		}
	}
	dir.slots = slices.Clone(dir.inKafka)
	switch {
	case dir.config.Kafka != nil && b.bothHalves(): // capture into Kafka must outlast an outage of the sink
		brief, cancel := context.WithTimeout(ctx, seedTimeout)
		defer cancel()
		_ = dir.addSink(brief)
	case b.role.applies:
		if err := dir.addSink(ctx); err != nil {
			return nil, err
		}
	}
	slices.Sort(dir.slots)
	dir.slots = slices.Compact(dir.slots)
	return dir, nil
}

func (d *directory) addSink(ctx context.Context) error {
	conn, err := pg.Connect(ctx, d.config.Sink)
	if err != nil {
		return err
	}
	var sources []catalog.Source
	if err = sink.Install(ctx, conn); err == nil {
		sources, err = catalog.Pipeline(d.config.Name).Sources(ctx, conn.Autocommit())
	}
	if err != nil {
		conn.Close()
		return err
	}
	d.conn = conn
	for _, source := range sources {
		if source.Branch != "" {
			d.slots = append(d.slots, source.Branch.Slot())
		}
	}
	return nil
}

func (d *directory) close() {
	if d.conn != nil {
		d.conn.Close()
	}
}

func (d *directory) tail(ctx context.Context, slot string) (change.State, error) {
	if !slices.Contains(d.inKafka, slot) {
		return nil, nil
	}
	return buffer.StateInSlot(ctx, d.config, slot)
}

// state is empty for a branch that has not been captured.
func (d *directory) state(ctx context.Context, slot string) (change.State, error) {
	state, err := d.tail(ctx, slot)
	if len(state) > 0 || d.conn == nil || err != nil {
		return state, err
	}
	lanes, err := catalog.Pipeline(d.config.Name).Branch(slot).ConsistentLanes(ctx, d.conn)
	if len(lanes) == 0 {
		return nil, err
	}
	return lanes[0].State, nil
}

// outline is state with only the entries that concern other sources. Every branch reads that of every other.
func (d *directory) outline(ctx context.Context, slot string) (change.State, error) {
	state, err := d.tail(ctx, slot)
	if len(state) > 0 || d.conn == nil || err != nil {
		maps.DeleteFunc(state, func(key string, _ []byte) bool { return !capture.OutlineKeys.MatchString(key) })
		return state, err
	}
	branch := catalog.Pipeline(d.config.Name).Branch(slot)
	return branch.StateMatching(ctx, d.conn.Autocommit(), 0, capture.OutlineKeys.String())
}

// sourceIn returns the name under which a branch was last captured.
func (d *directory) sourceIn(ctx context.Context, slot string) (name string, captured bool, err error) {
	state, err := d.outline(ctx, slot)
	return capture.ReadIntroduction(state[capture.IntroductionKey]).Name(), len(state) > 0, err
}
