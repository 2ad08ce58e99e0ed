package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cdcd/internal/capture"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// checkedSource is what a look at one source has found.
type checkedSource struct {
	Findings
	selection
	name, slot string
	// identity is zero, and skipped empty, if it could not be looked at.
	identity capture.Identity
	skipped  []string
}

// checkSources looks at them all at once, and then holds them against each other.
func (o *Operator) checkSources(ctx context.Context, stored []storedBranch) []checkedSource {
	names := o.Config.SourceNames()
	sources := make([]checkedSource, len(names))
	var looking sync.WaitGroup
	for i, name := range names {
		looking.Go(func() { sources[i] = o.checkSource(ctx, name, stored) })
	}
	looking.Wait()
	var skipped []string
	heardAll := true
	for i := range sources {
		s := &sources[i]
		skipped, heardAll = append(skipped, s.skipped...), heardAll && s.identity.Instance != ""
		for _, other := range sources[:i] {
			if s.identity.Instance != "" && other.identity.Instance != "" {
				s.add(capture.RefuseOverlap(s.name, s.identity, other.name, other.identity))
			}
		}
	}
	for _, entry := range o.Config.Tables {
		for _, item := range entry.Skip {
			if heardAll && !slices.Contains(skipped, item) {
				advice := fmt.Errorf(`%s: "skip:" has %s, which matches no table; if that is a slip, rows count twice`,
					entry.Name, item)
				sources[0].Warnings = append(sources[0].Warnings, advice)
			}
		}
	}
	return sources
}

func (o *Operator) checkSource(ctx context.Context, name string, stored []storedBranch) checkedSource {
	checked := checkedSource{Findings: Findings{Part: strings.TrimSpace("source " + name)}, name: name, slot: name}
	cfg := o.Config.For(name)
	var state change.State
	if own := o.ownBranch(ctx, cfg, stored); own != nil {
		state, checked.slot = own.state, own.Branch.Slot()
	}
	survey, err := capture.Check(ctx, cfg, state)
	if err == nil {
		defer survey.Close()
		checked.Summary = fmt.Sprintf("version %s, %d tables selected", survey.Variables()["version"], len(survey.Tables))
		checked.Problems, checked.Warnings = survey.Problems, survey.Warnings
		checked.selection = selection{survey.Tables, survey.Clock()}
		checked.identity, checked.skipped = survey.Identity, survey.Skipped
	}
	checked.add(err)
	if name != "" {
		for _, list := range [][]error{checked.Problems, checked.Warnings} {
			for i, finding := range list {
				list[i] = fmt.Errorf("%s: %w", name, finding)
			}
		}
	}
	return checked
}

// ownBranch finds a source's by its name or, as a run would, among those that have lost their names. It may be nil.
func (o *Operator) ownBranch(ctx context.Context, cfg *config.Config, stored []storedBranch) *storedBranch {
	if i := slices.IndexFunc(stored, func(b storedBranch) bool { return b.Name == cfg.SourceName }); i >= 0 {
		return &stored[i]
	}
	for i, branch := range stored {
		if o.Config.HasSource(branch.Name) {
			continue
		}
		identity, err := capture.Identify(ctx, cfg)
		if err != nil { // the survey reports it
			return nil
		}
		if kinship, _ := capture.KinshipOf(ctx, cfg, identity, branch.state); kinship != capture.Unrelated {
			return &stored[i]
		}
	}
	return nil
}
