package plan

// FoundRows returns the value of FOUND_ROWS() after a run that sent so many rows. It reports false if only the
// server knows that value.
func (p *Plan) FoundRows(a *Args, sent uint64) (uint64, bool) {
	if !p.FoundRowsDiffers {
		return sent, true
	}
	// A server counts the rows that an offset skips. If it sent none, the result may have ended among those.
	offset, ok := a.Count(p.offset)
	return offset + sent, ok && (sent > 0 || offset == 0)
}

// findOffset notes the offset of a plain query, whose FOUND_ROWS() then need not be read back.
func (b *builder) findOffset() {
	if b.tree == nil || b.tree.Query == nil {
		return
	}
	q := b.tree.Query
	if q.Limit != nil && q.Parts == nil && !q.Unusual && !b.has("SQL_CALC_FOUND_ROWS") {
		b.plan.offset = b.operand(q.Limit.Offset)
	}
}
