package capture

import (
	"context"
	"errors"
	"log/slog"

	"cdcd/internal/binlog"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Sampler reads tables as of the positions in a stored state, for comparing them with the history.
type Sampler struct{ *source }

// NewSampler connects to the source.
func NewSampler(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Sampler, error) {
	server, err := connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Sampler{newSource(server, cfg, log)}, nil
}

// Close disconnects.
func (s *Sampler) Close() { s.server.Close() }

// ErrBehind says that the history must catch up with a change of definition before it can be compared.
var ErrBehind = errors.New("the history is behind a change that the binlog cannot undo")

// Read emits the steps of a read of a target, as of its position in the state. Some
// rows may be off if doubt is not nil; the history has those changes once it is reached.
func (s *Sampler) Read(ctx context.Context, stored change.State, target string, emit func(*change.Step) error) (doubt *Goal, err error) {
	state, err := loadState(stored)
	if err != nil {
		return nil, err
	}
	t := state.tracks[target]
	if t == nil || t.Read != nil {
		return nil, ErrBehind
	}
	r := &asOf{source: s.source, settings: t.settings, at: state.Cursors[t.Cursor],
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
