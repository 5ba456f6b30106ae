// Keeps each conversation's player, timeline and times in step. Without it, a player still starts at its moment.
for (const card of document.querySelectorAll(".conversation")) {
  const player = card.querySelector(".recording");
  const track = card.querySelector(".track");
  if (!player || !track) continue;

  const seconds = Number(track.dataset.seconds);
  const playhead = track.appendChild(document.createElement("i"));
  playhead.className = "playhead";
  const follow = () => {
    playhead.style.left = `${Math.min(100, (100 * player.currentTime) / seconds)}%`;
    if (!player.paused) requestAnimationFrame(follow);
  };
  for (const event of ["loadedmetadata", "seeking", "play"]) player.addEventListener(event, follow);
  follow();

  const playFrom = (time) => {
    player.currentTime = time;
    // A pause before the sound has begun rejects the promise, and is no error.
    player.play().catch(() => {});
  };
  track.addEventListener("click", (click) => {
    const box = track.getBoundingClientRect();
    playFrom(Math.max(0, (seconds * (click.clientX - box.left)) / box.width));
  });
  for (const button of card.querySelectorAll("button[data-seconds]")) {
    button.addEventListener("click", () => playFrom(Number(button.dataset.seconds)));
  }
}

// Only one player is heard at a time.
document.addEventListener("play", (event) => {
  for (const other of document.querySelectorAll("audio")) if (other !== event.target) other.pause();
}, true);
