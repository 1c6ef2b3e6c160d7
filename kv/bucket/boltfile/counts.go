package boltfile

// Counts says how much has been read from the source.
type Counts struct {
	Buckets int64 // at every depth
	Keys    int64 // those with a value
	Bytes   int64 // of the keys, the values and the buckets' names
}

// A meter counts, and tells a progress hook now and then.
type meter struct {
	Counts
	hook func(Counts) // or nil
	told int64        // Bytes, when it last did
}

func (m *meter) addBucket(name []byte) {
	m.Buckets++
	m.addBytes(len(name))
}

func (m *meter) addKey(key, value []byte) {
	m.Keys++
	m.addBytes(len(key) + len(value))
}

func (m *meter) addBytes(n int) {
	const interval = 1 << 20
	if m.Bytes += int64(n); m.Bytes-m.told >= interval {
		m.tell()
	}
}

func (m *meter) tell() {
	if m.told = m.Bytes; m.hook != nil {
		m.hook(m.Counts)
	}
}
