package rangelock

// A Value is what a key's sublock caches: the key's committed value, or the fact
// that it has none. The manager gives no meaning to the fields.
type Value struct {
	Data   []byte
	Found  bool
	Seq    uint64
	Expiry int64
}

// A Slot is an owner's access to the value cached with a key that it has locked.
// The zero Slot, and one whose lock has been released, hold nothing and keep nothing.
//
// The cache is fresh as long as every change to a key is made under an Exclusive
// lock: on the key, and followed by [Slot.Store], or on a range.
//
// Load needs no mutex, nor does a Store in place. The bytes are written only by an
// Exclusive holder, or by a first holder that found no value, and then no other
// holder has been promised one.
type Slot struct {
	holder *holder
	owner  uint64
}

// open reports whether the slot's lock is held and its value counts.
func (s Slot) open() bool {
	h := s.holder
	return h != nil && h.owner.id == s.owner && h.sub != nil && !h.sealed
}

// Load returns the cached value, if there is one. Its Data is lent until the
// owner's next call, and must not be changed.
func (s Slot) Load() (Value, bool) {
	if !s.open() || !s.holder.hasValue {
		return Value{}, false
	}
	sub := s.holder.sub
	end := sub.extentLen + int(sub.valueLen)
	return Value{Data: sub.buf[sub.extentLen:end:end], Found: sub.found, Seq: sub.seq, Expiry: sub.expiry}, true
}

// Fill offers the committed value, read after the lock was granted. The cache
// copies it, unless it is large, there is no room, the owner is not the
// sublock's first holder, or a conflicting request has demoted the sublock.
func (s Slot) Fill(v Value) {
	if s.open() && s.holder.first {
		s.set(v)
	}
}

// Store replaces the cached value with a copy of v, or drops it if v cannot be
// kept. The holder of an Exclusive lock calls it when it commits a change,
// before Release. Under a Shared lock it does nothing.
func (s Slot) Store(v Value) {
	if s.open() && s.holder.mode == Exclusive {
		s.set(v)
	}
}

func (s Slot) set(v Value) {
	h := s.holder
	if !h.cached && !h.hasValue {
		return // nothing to keep and nothing to drop, so no need of the mutex
	}
	if h.hasValue && h.mode == Exclusive && h.sub.fits(v) {
		h.sub.write(v) // if a demote has dropped the value meanwhile, it stays dropped
		return
	}
	t := lockTable(&h.table)
	h.first, h.hasValue = false, t.setValue(h.sub, v)
	t.mu.unlock()
}

func (t *table) setValue(s *sublock, v Value) bool {
	room := cap(s.buf)
	if size := s.extentLen + len(v.Data); !s.fits(v) {
		room = size + size/8
	}
	s.hasValue = s.permit != Null && s.points > 0 && t.charge(s, room)
	if !s.hasValue {
		return false
	}
	if room != cap(s.buf) {
		s.buf = append(make([]byte, 0, room), s.buf...)
		if s.node != nil {
			s.node.Range = s.extent()
		}
		if spare := s.charged - int32(room+sublockBytes); spare > 0 {
			s.charged -= spare
			t.m.cached.Add(-int64(spare))
		}
	}
	s.write(v)
	return true
}

// fits reports whether s has room for v, and not far too much.
func (s *sublock) fits(v Value) bool {
	size, room := s.extentLen+len(v.Data), cap(s.buf)
	return size <= room && (size >= room/4 || room <= maxSpareBytes)
}

// write touches nothing that the table reads.
func (s *sublock) write(v Value) {
	s.valueLen = uint16(copy(s.buf[s.extentLen:cap(s.buf)], v.Data))
	s.found, s.seq, s.expiry = v.Found, v.Seq, v.Expiry
}
