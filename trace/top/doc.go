// Package top reports where a trace's transactions waited and which of them
// were at fault.
//
// A wait is blamed on the transaction that kept its queue from moving for
// longest. If that one spent most of the time waiting too, the blame passes on
// down the chain.
package top
