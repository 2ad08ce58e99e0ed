package binlog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
)

// Identity says which server a source is, and whose changes it gets. It is stored.
type Identity struct {
	// Instance tells it from every other server, even from a copy of its data.
	Instance string `json:"instance"`
	// Names are those by which its replicas know it, and Upstream those of the servers whose changes it gets.
	Names    []string `json:"names"`
	Upstream []string `json:"upstream,omitempty"`
	// Origins holds what it has in common with other servers that get the same changes.
	Origins []string `json:"origins,omitempty"`
}

var serverUUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Identify asks the server. It goes by the replication that is set up now, and not by old GTIDs, which shards that were
// split off one server have in common for ever.
func (s *Server) Identify(ctx context.Context) (Identity, error) {
	v := s.Variables
	id := Identity{
		Instance: strings.Join([]string{s.ID, v["server_uid"], v["hostname"], v["port"], v["datadir"]}, " "),
		Names:    []string{"server_id " + v["server_id"]},
	}
	if !s.MariaDB {
		id.Names = append(id.Names, s.ID)
	}
	if group := v["group_replication_group_name"]; group != "" {
		id.Origins = append(id.Origins, group)
	}
	channels, err := s.replicaStatus(ctx)
	for _, row := range channels {
		c := channel(row)
		uuids := serverUUID.FindAllString(c.get("source_uuid")+" "+c["retrieved_gtid_set"], -1)
		id.Upstream, id.Origins = append(id.Upstream, uuids...), append(id.Origins, uuids...)
		if number := c.get("source_server_id"); uuids == nil && number != "0" { // MariaDB has no UUIDs
			id.Upstream = append(id.Upstream, "server_id "+number)
			id.Origins = append(id.Origins, number+" "+c.get("source_host")+" "+c.get("source_port"))
		}
	}
	id.Upstream = slices.Compact(slices.Sorted(slices.Values(id.Upstream)))
	id.Origins = slices.Compact(slices.Sorted(slices.Values(id.Origins)))
	return id, err
}

// Overlap says how two servers come to have the same changes, or returns "".
func (id Identity) Overlap(other Identity) string {
	common := func(a, b []string) string {
		if i := slices.IndexFunc(a, func(name string) bool { return slices.Contains(b, name) }); i >= 0 {
			return a[i]
		}
		return ""
	}
	switch primary := cmp.Or(common(id.Upstream, other.Names), common(other.Upstream, id.Names)); {
	case id.Instance == other.Instance:
		return "one server"
	case primary != "":
		return "a primary (" + primary + ") and its replica"
	case common(id.Origins, other.Origins) != "":
		return "replicas of one primary"
	}
	return ""
}
