package capture

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Sampler reads tables as of the positions in a stored state, for comparing them with the history.
type Sampler struct {
	*source
	// catalogs holds those already parsed, since a thousand tables may share one.
	catalogs map[string]*schema.Catalog
}

// NewSampler connects to the source.
func NewSampler(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Sampler, error) {
	server, err := connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Sampler{newSource(server, cfg, log), map[string]*schema.Catalog{}}, nil
}

// Close disconnects.
func (s *Sampler) Close() { s.server.Close() }

// ErrBehind says that the history must catch up with a change of definition before it can be compared.
var ErrBehind = errors.New("the history is behind a change that the binlog cannot undo")

// Entries looks up the entries of a stored state; nil is absent.
type Entries func(ctx context.Context, key string) ([]byte, error)

// locate returns a target's track and cursor, and reads no more of the state than that takes.
func (s *Sampler) locate(ctx context.Context, entries Entries, target string) (t *track, at *cursor, err error) {
	read := func(key string, into any) error {
		value, err := entries(ctx, key)
		if err == nil && value == nil {
			return ErrBehind
		} else if err == nil && json.Unmarshal(value, into) != nil {
			return damaged(key)
		}
		return err
	}
	var h head
	t = &track{}
	if err := cmp.Or(read(headKey, &h), read(trackPrefix+target, t)); err != nil {
		return nil, nil, err
	} else if at = h.Cursors[t.Cursor]; at == nil {
		return nil, nil, damaged(headKey)
	}
	if at.catalog = s.catalogs[at.Catalog]; at.catalog == nil {
		at.catalog = schema.NewCatalog()
		if err = read(at.Catalog, at.catalog); err == nil {
			s.catalogs[at.Catalog] = at.catalog
		}
	}
	return t, at, err
}

// Read emits the steps of a read of a target, as of its position in a state. Some
// rows may be off if doubt is not nil; the history has those changes once it is reached.
func (s *Sampler) Read(ctx context.Context, entries Entries, target string, emit func(*change.Step) error) (doubt *Goal, err error) {
	t, at, err := s.locate(ctx, entries, target)
	if err != nil {
		return nil, err
	} else if t.Read != nil {
		return nil, ErrBehind
	}
	r := &asOf{source: s.source, settings: t.settings, at: at,
		emit: func(step change.Step, _ *cursor, _ reading) error { return emit(&step) }}
	if r.at.Position, err = s.server.Resume(ctx, r.at.Position); errors.Is(err, binlog.ErrPurged) {
		return nil, ErrBehind
	} else if err != nil {
		return nil, err
	}
	if err = r.sample(ctx); errors.Is(err, errSpoiled) || binlog.Missing(err) {
		return nil, ErrBehind
	} else if r.settles != nil {
		doubt = &Goal{head: &r.settles.Position}
	}
	return doubt, err
}

// sample is a read that stays at its position, whatever has changed rows since.
func (r *asOf) sample(ctx context.Context) error {
	w := r.open()
	if r.view, w.blind = w.view, true; r.view == nil {
		return errSpoiled
	}
	head, err := r.server.Head(ctx)
	if err != nil {
		return err
	}
	err = r.server.Scan(ctx, r.at.Position, &head, func(t *binlog.Transaction) error {
		o, err := w.pass(ctx, t)
		if o != nil {
			return errSpoiled
		}
		return err
	})
	if err == nil {
		err = r.server.AwaitVisible(ctx, r.at.Position)
	}
	if err == nil {
		err = r.read(ctx, w, binlog.Size{}, nil)
	}
	if err != nil {
		return err
	}
	return r.undo(ctx, nil, func(o *obstacle) bool { return !o.defined })
}
