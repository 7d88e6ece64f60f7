// Soaks the ring and prints what it did as JSON. Argument: the options as JSON.
import { soak } from '../soak/soak.js';

const onLap = (calls: number) => console.error(`${calls} calls have had the right reply.`);
console.log(JSON.stringify(await soak({ ...JSON.parse(process.argv[2]), onLap })));
