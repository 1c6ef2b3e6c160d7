// Package rangelock locks keys and ranges of keys, shared or exclusive, among
// the goroutines of one process. It needs nothing of the store: any ordered
// byte strings will do, such as paths or big-endian file offsets.
//
// An [Owner] takes locks as it goes and releases them together. Conflicting
// requests are served in order of arrival. A wait ends with the lock, with the
// context, with a timeout that names the holder or, for the youngest owner in a
// cycle, with [ErrDeadlock].
//
// # Design
//
// Start with one mutex over all keys. To let disjoint work overlap, keep a table
// of the ranges in use, and guard only the table. To keep that table's mutex
// from being the next bottleneck, cut the key space into stripes with a table
// each ([Manager.SetBounds]). A request, the top lock, is then cut into one
// sublock for each stripe that it crosses, taken in ascending order. To save the
// search for overlaps, leave a sublock in its table after its last holder, with
// a permit to grant it again, until a conflicting request demotes it or its
// points run out. While a key's permit lasts, nobody has changed the key behind
// its back, so the sublock can carry the key's value too ([Slot]).
//
// As in the proposal LU-90 for Lustre's client, only the lower level is cached
// and operations go only downward: a table never calls an owner, but just wakes
// it. A sublock's states, flags and tracepoints follow the glocks of GFS2. The
// file docs/locking.md in the repository tells the rest.
package rangelock
