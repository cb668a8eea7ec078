// The address names the run and the task on show, as #run=ID&task=ID, so a link or a reload leads to the same place.

export const linkTo = (run, task) => `#${new URLSearchParams(task ? { run, task } : { run })}`;
export const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
