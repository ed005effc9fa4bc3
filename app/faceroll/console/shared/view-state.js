// The state that Back and Forward restore: scroll position, search text, and so on. It is kept in
// memory, because the browser writes `history.state` to disk, and a search contains a name.

const statesByEntryId = new Map();

/** Returns the current history entry's mutable state, which starts as `initialState`. */
export function getViewState(initialState) {
  if (!statesByEntryId.has(history.state?.entryId)) {
    const entryId = Math.random(); // a counter would repeat the ids from before a reload
    history.replaceState({ entryId }, "");
    statesByEntryId.set(entryId, initialState);
  }
  return statesByEntryId.get(history.state.entryId);
}

export const clearViewStates = () => statesByEntryId.clear();
