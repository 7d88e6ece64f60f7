// What a send asks to be told, and the message that tells it, for the reference engine.
import { copy, mapValues, zeros } from './values.js';

const isFilledIn = (shape, name) => name === 'reply' || (name === 'code' && shape.kind === 'text');

/** Copies a send's `onReply` and `onError`. The arguments that the library fills in are zeros until then. */
export function answersOf(sender, answers) {
  if (typeof answers !== 'object') return {};
  return mapValues(answers, (answer) => {
    if (!answer) return undefined;
    const [[name, given]] = Object.entries(answer);
    const { args: fields = {} } = sender.contract.messages[name];
    const args = mapValues(fields, (shape, field) =>
      isFilledIn(shape, field) ? zeros(shape) : copy(shape, given[field]),
    );
    return { name, fields, args, takesReply: 'reply' in fields };
  });
}

/** The message that goes back for an option, if the send has that option. `outcome` is `{ reply }` or `{ code }`. */
export function answerTo(sent, option, outcome) {
  if (!sent[option]) return undefined;
  const { name, fields, args } = sent[option];
  return {
    ...sent.from,
    name,
    args: mapValues(fields, (shape, field) => (isFilledIn(shape, field) && field in outcome ? outcome : args)[field]),
    from: { type: sent.type, key: sent.key },
    isAnswer: true,
  };
}
