package chain

import (
	"fmt"
	"slices"

	"cdcd/internal/change"
)

// Pass is one table's share of a patch, with the statements of sql/cascade.sql. A patch begins with one pass, and
// each foreign key that it travels along adds another.
type Pass struct {
	// Number marks the pass's rows in the table of patches. The first pass has 0.
	Number int
	// Match holds the columns that pick the rows, and Set those that are assigned to.
	Match, Set []int
	// Assigns is false if the rows are deleted.
	Assigns bool
	// Caseless is set if a foreign key picks the rows.
	Caseless bool
	// Shard is the one whose rows a later pass picks, if its history is merged. The first has its shards in the stage.
	Shard string
}

// FirstPass is the pass over the table that a patch names.
func FirstPass(patch *change.Patch) Pass {
	return Pass{Match: patch.Match, Set: patch.Set, Assigns: patch.Set != nil, Caseless: patch.Caseless}
}

// InShards returns the first pass for a merged history, in which rows are picked by their shard too.
func (p Pass) InShards(h *History) Pass {
	p.Match = append(slices.Clip(p.Match), h.ShardIndex())
	return p
}

// action is what a foreign key does to the children of the pass's rows.
func (p Pass) action(link change.Link) change.Action {
	if p.Assigns {
		return link.OnUpdate
	}
	return link.OnDelete
}

// Along returns the pass that this one causes in the child of a foreign key, if it causes any.
func (p Pass) Along(link change.Link, number int) (child Pass, caused bool) {
	action := p.action(link)
	child = Pass{Number: number, Match: link.To, Set: link.To, Caseless: true}
	child.Assigns = p.Assigns || action == change.SetNull
	return child, action != ""
}

// Patching holds the statements of a pass over one history.
type Patching struct {
	*Terms
	Pass
}

// Begin turns the staged halves of a patch into the rows of the first pass.
func (p Patching) Begin() string {
	value := func(i int) string { return p.value(stream, i) }
	return render("begin patch", struct {
		Patching
		Sought, Assigned List
	}{p, listOf(p.Match, value), listOf(p.Set, value)})
}

// PassOn gives the child of a foreign key the rows of its pass: the referenced values of the rows that this one picks.
func (p Patching) PassOn(link change.Link, pass Pass) string {
	asText := func(value func(int) string) List {
		return listOf(link.From, func(i int) string { return value(i) + "::text" })
	}
	return render("pass patch on", struct {
		Patching
		ChildPass     int
		Before, After List
		ChildFollows  bool
	}{
		p, pass.Number, asText(p.before), asText(p.after),
		p.Assigns && p.action(link) == change.Cascade,
	})
}

// EndsKeys reports whether the rows leave their keys, by being deleted or by getting others.
func (p Patching) EndsKeys() bool {
	inKey := func(i int) bool { return slices.Contains(p.History.Schema.Key, i) }
	return !p.Assigns || slices.ContainsFunc(p.Set, inKey)
}

// StageDeletes stages a delete of each row's key.
func (p Patching) StageDeletes() string {
	return p.stage(change.OpDelete, p.History.Schema.Key, p.before, "NULL")
}

// StageUpserts stages each row as the patch leaves it.
func (p Patching) StageUpserts() string {
	var stale []string // keys of raw_values
	assigned := p.History.numbers(p.Set)
	for _, column := range p.History.Columns {
		if column.Retired || slices.Contains(assigned, column.Number) {
			stale = append(stale, column.Source)
		}
	}
	return p.stage(change.OpUpsert, positions(len(p.History.Live)), p.after, rawValuesWithout("o", stale))
}

func (p Patching) stage(op change.Op, columns []int, value func(int) string, rawValues string) string {
	values := listOf(columns, func(i int) string { return value(i) + "::" + string(p.History.Schema.Columns[i].Type) })
	return render("stage patched rows", struct {
		Patching
		Op        change.Op
		Into, Row List
		RawValues string
	}{p, op, listOf(columns, stagedName), values, rawValues})
}

// Picks is the condition that the patch p picks the open version o. A foreign key matches as it does at the source.
func (p Patching) Picks() string {
	var columns, values List
	for n, i := range p.Match {
		column := p.before(i)
		value := fmt.Sprintf("p.was[%d]::%s", n+1, p.History.LiveColumn(i).Type)
		if p.Caseless && p.History.Schema.Columns[i].Caseless {
			column, value = lowerCase(column), lowerCase(value)
		}
		columns, values = append(columns, column), append(values, value)
	}
	if p.Shard != "" {
		return p.lookUp(columns, values) + " AND " + p.InShard("o", p.Shard)
	}
	return p.lookUp(columns, values)
}

// before is a column of a picked row as it is, and after as the patch leaves it.
func (p Patching) before(i int) string { return p.value("o", i) }

func (p Patching) after(i int) string {
	if n := slices.Index(p.Set, i); p.Assigns && n >= 0 {
		return fmt.Sprintf("p.becomes[%d]::%s", n+1, p.History.LiveColumn(i).Type)
	}
	return p.before(i)
}
